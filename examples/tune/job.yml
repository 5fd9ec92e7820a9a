name: tune
workdir: .
packages: [scikit-learn]
run: python train.py --rate "$RATE" --hidden "$HIDDEN"
matrix:
  RATE: [1e-4, 1e-3, 1e-2, 1e-1]
  HIDDEN: [8, 32, 128]
parallel: 2
time: 10m
metrics: {file: metrics.jsonl, best: val_loss}
outputs: [model.pkl]
