import re
from pathlib import Path

import pytest
from building import analysis_of

from cnndsl.analysis.lints import CODES

ROOT = Path(__file__).parent.parent.parent
PAGES = {
    name: (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
    for name in ("language", "checking")
}
EXAMPLES = re.findall(r"```cnn\n(.*?)```", "".join(PAGES.values()), re.DOTALL)


@pytest.mark.parametrize("text", EXAMPLES)
def test_each_example_checks_with_no_warning(text):
    analysis = analysis_of(text)
    assert analysis.network
    assert analysis.diagnostics == []


def test_every_code_is_documented():
    code = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "cnndsl").rglob("*.py"))
    raised = set(re.findall(r'mistake\(\s*"([a-z-]+)"', code))
    assert {each for each in (*raised, *CODES) if f"`{each}`" not in PAGES["checking"]} == set()
