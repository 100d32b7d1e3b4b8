#!/usr/bin/env bash
# Install karna-augment in a fresh environment. Check its size, and that it works alone and beside karna.
set -euo pipefail
repository=$(cd "$(dirname "$0")/../.." && pwd)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"
unset PYTHONPATH
export KARNA_CACHE=$temporary_directory/cache
python3 -m venv venv
source venv/bin/activate

# Use the augmenter, and check that karna is imported from the directory named $1.
check_augmenter() {
  python - "$repository/examples/sample/graph.csv" "$1" <<'END'
import sys
from pathlib import Path

import karna
from karna.augment import Augmenter, ConceptNet

ConceptNet.load(sys.argv[1]).save("index")
augmenter = Augmenter(ConceptNet.load("index"), max_phrases="1")
(row,) = augmenter.augment([{"passage": "She took a knife.", "options": ["to cut", "to sing"]}])
assert row["knowledge"] == [["a knife is used for cutting"], []], row
assert augmenter.facts("Where is the mug?") == ["a mug can be found in a kitchen"]
assert Path(karna.__file__).parents[1].name == sys.argv[2], karna.__file__
END
}

pip install --quiet "${1:-$repository/distributions/karna-augment}"
megabytes=$(du -sm venv | cut -f1)
echo "karna-augment: the environment takes $megabytes MB."
[ "$megabytes" -lt 200 ]
check_augmenter karna-augment

pip wheel --quiet --no-deps "$repository"
pip install --quiet --no-deps karna-*.whl
check_augmenter site-packages
pip uninstall --quiet --yes karna
check_augmenter karna-augment
pip install --quiet --no-deps karna-*.whl
pip uninstall --quiet --yes karna-augment
check_augmenter site-packages
