"""Run one target under libFuzzer: python -m fuzz NAME [-max_total_time=SECONDS | FILE_THAT_HAS_FAILED]"""

import importlib
import sys
from pathlib import Path

import atheris

# What a change of single bytes seldom arrives at.
WORDS = [
    "²",
    "٣",
    "\u2028",
    "\ufeff",
    "\r\n",
    "9" * 18,
    "0.0",
    "-1",
    "1e999",
    "nan",
    "inf",
    "null",
    "[]",
    "{}",
    r"\ud800",
]

name, *arguments = sys.argv[1:]
with atheris.instrument_imports(include=["ansible_collections"]):
    target = importlib.import_module(f"fuzz.{name}").TARGET

folder = Path(__file__).parents[2] / ".build/fuzz" / name
corpus, words = folder / "corpus", folder / "words"
corpus.mkdir(parents=True, exist_ok=True)
for index, seed in enumerate(target.seeds()):
    (corpus / f"seed-{index}").write_bytes(seed)
words.write_text("".join('"\\x' + word.encode().hex(" ").replace(" ", "\\x") + '"\n' for word in WORDS))

options = [f"-artifact_prefix={folder}/", f"-dict={words}", "-max_len=4096", "-rss_limit_mb=1024", "-timeout=120"]
if all(argument.startswith("-") for argument in arguments):
    arguments.append(str(corpus))
atheris.Setup([sys.argv[0], *options, "-print_final_stats=1", *arguments], target.check)
atheris.Fuzz()
