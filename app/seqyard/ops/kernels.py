"""TensorFlow's tuned kernels, or on another backend their portable twins."""

from keras import ops

from seqyard.ops.backend import ON_TENSORFLOW, Tensor
from seqyard.ops.loss import cross_entropy


def portable_affine(x: Tensor, kernel: Tensor, bias: Tensor = None, transposed: bool = False) -> Tensor:
    product = ops.matmul(x, ops.transpose(kernel) if transposed else kernel)
    return product if bias is None else ops.add(product, bias)


affine, sparse_cross_entropy = portable_affine, cross_entropy
if ON_TENSORFLOW:
    from seqyard.ops import entropy_tf, products_tf

    affine, sparse_cross_entropy = products_tf.affine, entropy_tf.sparse_cross_entropy
