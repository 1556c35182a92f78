"""Identifiers for labels and block names, which may be any text."""

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# What an nn.Module has already. Its private names need no place here, since none is made.
MODULE_ATTRIBUTES = """T_destination add_module apply bfloat16 buffers call_super_init children
compile cpu cuda double dump_patches eval extra_repr float forward get_buffer get_extra_state
get_parameter get_submodule half ipu load_state_dict modules mtia named_buffers named_children
named_modules named_parameters parameters register_backward_hook register_buffer
register_forward_hook register_forward_pre_hook register_full_backward_hook
register_full_backward_pre_hook register_load_state_dict_post_hook register_load_state_dict_pre_hook
register_module register_parameter register_state_dict_post_hook register_state_dict_pre_hook
requires_grad_ set_extra_state set_submodule share_memory state_dict to to_empty train training type
xpu zero_grad"""
# What the methods of a class read, which an argument or a variable must not hide.
GLOBALS = """self i super range len float getattr setattr torch nn F Net CLASSES STORED_AS
SameWeights attend fake_quantize resample use_stored_names"""


class Names:
    """Gives out identifiers that differ from each other, from `reserved` and from keywords."""

    def __init__(self, reserved: str, taken: Iterable[str] = ()) -> None:
        self._reserved = {*reserved.split(), *keyword.kwlist}
        self._taken = set(taken)
        self._repeats: Counter[str] = Counter()

    def new(self, text: str) -> str:
        name = stem = identifier(text)
        if name in self._reserved:
            name += "_"
        while name in self._taken or name in self._reserved:
            self._repeats[stem] += 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._repeats[stem] + 1}"
        self._taken.add(name)
        return name


def identifier(text: str) -> str:
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"\W+", "_", unaccented).lstrip("_")[:40]
    return name if name[:1].isalpha() else f"stage{name}"


def camel_case(text: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in identifier(text).split("_"))
