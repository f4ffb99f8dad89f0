# The shipped `accurate` model. It continues from teacher-model.yaml, with finer pixels and more masks.
#   WSIPIPE_DATA=DATA wsipipe train pipelines/accurate-model.yaml -o runs/accurate --workers 1
task: masks
seed: 1
description: Nuclei and cell types in H&E and IHC images. Non-commercial research use only.
start_from: ../runs/teacher/model.safetensors
mpp: 0.35

data:
  - name: monuseg
    index: &nuclei ${WSIPIPE_DATA}/nuclei/index.csv
    where: {set: monuseg, split: train}
    weight: 0.29
    hold_out: [TCGA-AY-A8YK, TCGA-G9-6356]
  - name: consep
    index: *nuclei
    where: {set: consep, split: train}
    classes: ${WSIPIPE_DATA}/classes/consep/train/points
    weight: 0.35
    hold_out: [train_11, train_24]
  - name: tnbc
    index: *nuclei
    where: {set: tnbc, split: train}
    weight: 0.06
    hold_out: ["10"]
  - name: nuinsseg
    index: *nuclei
    where: {set: nuinsseg, split: train}
    weight: 0.06
    hold_out: [human_brain, human_lung]
  - name: dsb2018
    index: *nuclei
    where: {set: dsb2018, split: train}
    stain: other
    weight: 0.005
  - name: brca_m2c
    index: &classes ${WSIPIPE_DATA}/classes/index.csv
    where: {set: brca_m2c, split: train}
    weight: 0.11
    hold_out:
      [TCGA-A7-A26E, TCGA-A7-A3IY, TCGA-A7-A4SC, TCGA-A7-A5ZW, TCGA-A8-A06P, TCGA-A8-A06X,
       TCGA-A8-A07F, TCGA-A8-A085, TCGA-A8-A0A1, TCGA-AC-A23E, TCGA-AC-A2BM, TCGA-AC-A3BB]
  - name: crchisto
    index: *classes
    where: {set: crchisto, split: train}
    complete: false # Many plain nuclei have no click.
    weight: 0.03
    hold_out: [img20, img30, img40, img50]
  - name: monusac
    index: *classes
    where: {set: monusac, split: train}
    weight: 0.05
    hold_out: [TCGA-55-7570]
  - name: bcdata # Only tumour cells are marked.
    index: ${WSIPIPE_DATA}/ihc/index.csv
    where: {set: bcdata, split: train}
    rename: {positive: epithelial, negative: epithelial}
    stain: other
    weight: 0.045
    hold_out: ["12", "17"]

batches:
  size: 7
  side_px: 144
  stain_strength: 0.8
  immunostain_share: 0.11
  ink_share: 0.015
  lone_share: 0.02
  debris_share: 0.03
  enlarged_share: 0.012
  grey_share: 0.015

schedule: {steps: 17000, review_every: 4250, rate: 0.0018, decay_share: 0.95, weight_decay: 0.03}
thresholds: {foreground: 0.43, doubt: 0.3, size_power: 0.1}
