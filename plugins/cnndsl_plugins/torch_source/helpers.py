"""What PyTorch lacks, as source. A file holds only those that it calls."""

HELPERS = {
    "attend": '''
def attend(qkv, heads):
    """Self-attention. The last axis holds the queries, the keys and the values."""
    split = qkv.flatten(1, -2).unflatten(2, (3, heads, -1))
    q, k, v = split.permute(2, 0, 3, 1, 4)
    by_head = F.scaled_dot_product_attention(q, k, v)
    return by_head.transpose(1, 2).flatten(2).unflatten(1, qkv.shape[1:-1])
''',
    "fake_quantize": '''
def fake_quantize(x, scale, zero):
    """Round to 8 bits. The gradient passes straight through, but not where x is clipped."""
    y = (((x / scale).round() + zero).clamp(0, 255) - zero) * scale
    return torch.where((x - y).abs() < scale, y + (x - x.detach()), y)
''',
    "resample": '''
def resample(x, dim, positions, shares):
    """Along `dim`, each output blends the inputs at its row of `positions`."""
    picked = x.movedim(dim, -1)[..., positions]
    return (picked * shares).sum(-1).movedim(-1, dim)
''',
    "SameWeights": '''
class SameWeights(nn.Module):
    """Runs a module with the weights of another, which has other settings."""

    def __init__(self, module):
        super().__init__()
        self.hidden = [module]  # in a list, so that its own weights are not stored

    def forward(self, owner, *inputs):
        module = self.hidden[0].train(self.training)
        state = dict(owner.named_parameters()) | dict(owner.named_buffers())
        device = inputs[0].device
        fixed = {name: each.to(device) for name, each in module.named_buffers()}
        return torch.func.functional_call(module, fixed | state, inputs)
''',
    "use_stored_names": '''
def use_stored_names(net):
    """Make `load_state_dict` and `state_dict` use the names in STORED_AS."""

    def rename(state, prefix, pairs):
        found = [(prefix + old, prefix + new) for old, new in pairs]
        state.update({new: state.pop(old) for old, new in found if old in state})

    def before_loading(module, state, prefix, *_):
        rename(state, prefix, [pair[::-1] for pair in STORED_AS])

    def after_saving(module, state, prefix, *_):
        rename(state, prefix, STORED_AS)

    net.register_load_state_dict_pre_hook(before_loading)
    net.register_state_dict_post_hook(after_saving)
''',
}
