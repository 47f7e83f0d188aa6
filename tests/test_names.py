import ast
from collections import Counter
from pathlib import Path

import scheduler
from scheduler import plugin, testing

# Kubernetes has these twice as well: a field of a pod, and the plugin that reads it.
UPSTREAMS = ["NodeAffinity"]


def test_each_class_name_stands_once_but_for_the_public_ones():
    trees = (ast.parse(path.read_text()) for path in Path(scheduler.__file__).parent.rglob("*.py"))
    classes = (x.name for tree in trees for x in tree.body if isinstance(x, ast.ClassDef))
    counts = Counter(name for name in classes if not name.startswith("_"))
    counts.subtract({*plugin.__all__, *testing.__all__, *UPSTREAMS} - {"Args"})
    assert [name for name, count in counts.items() if count > 1] == []
