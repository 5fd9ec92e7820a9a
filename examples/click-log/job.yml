# One preprocessing of a click log, written twice. It needs Java 17 and: pip install pyspark polars tfrecord
name: click-log
workdir: .
env: {DISPLAYS: 20000, FILES: 8, SPARK_LOCAL_IP: 127.0.0.1}
setup: |
  rm -rf digests
  python3 generate.py
run: python3 "with_$ENGINE.py"
matrix: {ENGINE: [spark, polars]}
benchmark:
  runs: 3
  warmup: 1
  clean: rm -rf tfrecords && mkdir tfrecords
  check: python3 check.py
outputs: [tfrecords/*]
