"""The name that was probably meant, for a slip of the keys or another framework's word."""

import re

from cnndsl.errors import nearest

# What people who come from PyTorch and Keras type, with underscores and `2d` taken out.
_OTHER_NAMES = {
    "dense": "linear fc fullyconnected",
    "conv": "convolution",
    "convtranspose": "deconv transposedconv",
    "maxpool": "pool max maxpooling",
    "avgpool": "avg average averagepool averagepooling",
    "avgpool global": "gap global globalavgpool globalaveragepooling",
    "resize SIZE mode=area": "adaptiveavgpool",
    "reduce mean": "mean",
    "attention": "mha mhsa selfattention multiheadattention",
    "batchnorm": "bn batchnormalization",
    "silu": "swish",
    "id": "identity skip",
    "concat": "cat concatenate",
    "add": "residual sum",
    "block": "def function class",
    "use": "import include",
    "n": "filters outchannels channels units outfeatures features",
    "size": "k kernel kernelsize poolsize",
    "stride": "s",
    "pad": "p padding",
    "p": "rate",
}


def suggest(word: str, known: list[str]) -> str | None:
    """The known name that was probably meant."""
    bare = re.sub("_|2d$", "", word.lower())
    for name, others in _OTHER_NAMES.items():
        if bare in others.split() and name.split()[0] in known:
            return name
    return nearest(bare, known) or nearest(word, known)
