"""The default network."""

import flax.linen as nn
import jax


class MLP(nn.Module):
    """ReLU layers on `[batch, ...]` inputs, which are flattened; gives `[batch, outputs]`."""

    outputs: int
    width: int = 64
    depth: int = 2
    layer_norm: bool = False
    leak: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.reshape(len(x), -1)
        for _ in range(self.depth):
            x = nn.Dense(self.width, param_dtype=x.dtype)(x)
            if self.layer_norm:
                x = nn.LayerNorm(param_dtype=x.dtype)(x)
            x = nn.leaky_relu(x, self.leak) if self.leak else nn.relu(x)
        return nn.Dense(self.outputs, param_dtype=x.dtype)(x)
