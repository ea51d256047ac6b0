"""Where the coefficients of each block are on the tape."""

from twopart.tape.tape import Node, Tape, Value
from twopart.terms import Block
from twopart.terms.fixed import OFFSET


class BlockValues:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        # Terms fill this in: by a block's owner, and by the name of a coupling's coefficient.
        self.by_name: dict[str, Value] = {OFFSET: 1}
        self._products: dict[tuple[str, tuple[str, ...]], Node] = {}

    def is_known(self, block: Block) -> bool:
        """Whether its owner is on the tape yet."""
        return block.owner in self.by_name

    def multiplier(self, block: Block) -> Value:
        """The product of the couplings through which the block reaches its part."""
        product: Value = 1
        for name in block.path:
            product = self.by_name[name] * product
        return product

    def coefficients(self, block: Block) -> Node:
        """What the block's columns are multiplied by. It is recorded only once."""
        key = block.owner, block.path
        if key not in self._products:
            product = self._tape.fma(self.by_name[block.owner], self.multiplier(block), 0)
            self._products[key] = self._tape.node(product)
        return self._products[key]
