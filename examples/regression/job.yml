name: regression
target: [yarn, localhost]
dml:
  script: regression.dml
  args: {rows: 100000, noise: 0.1}
resources: {memory: 1536M}
outputs: [coefficients.csv]
