# The shipped `open` model: only data that allows commercial use, and no weights from elsewhere.
#   WSIPIPE_DATA=DATA wsipipe train pipelines/open-model.yaml -o runs/open --workers 1
task: masks
seed: 0
description: Nuclei and cell types in H&E and IHC images, from openly licensed data. CC BY 4.0.
cell_types: [epithelial, immune, stromal]

data:
  - name: tnbc
    index: &nuclei ${WSIPIPE_DATA}/nuclei/index.csv
    where: {set: tnbc, split: train}
    weight: 0.25
    hold_out: ["10"]
  - name: nuinsseg
    index: *nuclei
    where: {set: nuinsseg, split: train}
    weight: 0.25
    hold_out: [human_brain, human_lung]
  - name: dsb2018
    index: *nuclei
    where: {set: dsb2018, split: train}
    stain: other
    weight: 0.03
  - name: brca_m2c
    index: ${WSIPIPE_DATA}/classes/index.csv
    where: {set: brca_m2c, split: train}
    weight: 0.37
    hold_out:
      [TCGA-A7-A26E, TCGA-A7-A3IY, TCGA-A7-A4SC, TCGA-A7-A5ZW, TCGA-A8-A06P, TCGA-A8-A06X,
       TCGA-A8-A07F, TCGA-A8-A085, TCGA-A8-A0A1, TCGA-AC-A23E, TCGA-AC-A2BM, TCGA-AC-A3BB]
  - name: atlas
    index: ${WSIPIPE_DATA}/unlabelled/index.csv
    where: {stain: H&E}
    weight: 0.1

batches:
  size: 10
  side_px: 112
  stain_strength: 1.1 # With so few labs in the data, the others must be made up.
  immunostain_share: 0.15
  ink_share: 0.025
  lone_share: 0.02
  debris_share: 0.035
  enlarged_share: 0.012
  grey_share: 0.015

# The network first learns from the masks alone, and then outlines the other images itself.
masks_first: {steps: 4000, review_every: 4000, rate: 0.005, decay_share: 0.5}
schedule: {steps: 16000, review_every: 8000, rate: 0.004, decay_share: 0.9}
thresholds: {foreground: 0.43, doubt: 0.3, size_power: 0.1}
