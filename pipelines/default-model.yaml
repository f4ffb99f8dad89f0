# The shipped model. WSIPIPE_DATA is the folder that holds nuclei/index.csv (docs/model-card.md).
#   wsipipe train pipelines/default-model.yaml -o runs/default --workers 1
task: masks
seed: 0
description: Nuclei in H&E and DAB brightfield images. Non-commercial research use only.

data:
  - name: monuseg
    index: &index ${WSIPIPE_DATA}/nuclei/index.csv
    where: {set: monuseg, split: train}
    weight: 0.34
    hold_out: [TCGA-AY-A8YK, TCGA-G9-6356]
  - name: consep
    index: *index
    where: {set: consep, split: train}
    weight: 0.31
    hold_out: [train_11, train_24]
  - name: tnbc
    index: *index
    where: {set: tnbc, split: train}
    weight: 0.09
    hold_out: ["10"]
  - name: nuinsseg
    index: *index
    where: {set: nuinsseg, split: train}
    weight: 0.11
    hold_out: [human_brain, human_lung]
  - name: dsb2018
    index: *index
    where: {set: dsb2018, split: train}
    weight: 0.02
  - name: brca_m2c # Clicked points only, to which outlines are fitted.
    index: *index
    where: {set: brca_m2c, split: train}
    weight: 0.13
    hold_out:
      [TCGA-A7-A26E, TCGA-A7-A3IY, TCGA-A7-A4SC, TCGA-A7-A5ZW, TCGA-A8-A06P, TCGA-A8-A06X,
       TCGA-A8-A07F, TCGA-A8-A085, TCGA-A8-A0A1, TCGA-AC-A23E, TCGA-AC-A2BM, TCGA-AC-A3BB]

schedule:
  steps: 34000
  review_every: 6800
  rate: 0.004

# Chosen for the count error on the held-out patients.
thresholds:
  foreground: 0.45
  min_confidence: 0.58
