"""Building a function in LLVM's own language, and compiling it for this processor.

LLVM's loop vectoriser gives up on short rows, and numba takes seconds over what LLVM compiles in
a tenth of one. So inner loops are written out here, on explicit vectors.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir

from geoaft.kernels.context import LANES

INDEX, FLOAT = ir.IntType(64), ir.FloatType()
VECTOR, INTEGERS = ir.VectorType(FLOAT, LANES), ir.VectorType(ir.IntType(32), LANES)
FLOAT_BYTES = 4

_FEATURES = binding.get_host_cpu_features()
_engines: list[Any] = []  # each owns the memory of its code


class Function:
    """A function with no result. Addresses are integers, and count bytes."""

    def __init__(self, *arguments: Any) -> None:
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), arguments), "run")
        function.attributes.alignstack = 64  # or spilled vectors would straddle cache lines
        self.arguments, self.builder = function.args, ir.IRBuilder(function.append_basic_block())

    def compile(self) -> int:
        """Its address."""
        self.builder.ret_void()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            binding.get_host_cpu_name(), _FEATURES.flatten(), reloc="pic", codemodel="small"
        )
        module = binding.parse_assembly(str(self.module), binding.create_context())
        # With `use_lmm`, code and constants share a block. 2 GiB apart, LLVM would abort.
        _engines.append(engine := binding.create_mcjit_compiler(module, machine, use_lmm=True))
        engine.finalize_object()
        return int(engine.get_function_address("run"))

    def loop(
        self, start: Any, stop: Any, step: int, body: Callable[..., Any], state: Sequence[Any] = ()
    ) -> Sequence[Any]:
        """`state = body(i, *state)` for each i of range(start, stop, step). Return the last."""
        builder, before = self.builder, self.builder.block
        head, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        index, *carried = variables = [builder.phi(value.type) for value in (start, *state)]
        builder.cbranch(builder.icmp_signed("<", index, stop), inside, after)
        builder.position_at_end(inside)
        following = (*(body(index, *carried) or ()), builder.add(index, INDEX(step)))
        for variable, first, then in zip(
            (*carried, index), (*state, start), following, strict=True
        ):
            variable.add_incoming(first, before)
            variable.add_incoming(then, builder.block)
        builder.branch(head)
        builder.position_at_end(after)
        return variables[1:]

    def moved(self, address: Any, steps: Any, size: Any) -> Any:
        """address + steps · size"""
        steps, size = (INDEX(x) if isinstance(x, int) else x for x in (steps, size))
        return self.builder.add(address, self.builder.mul(steps, size))

    def load(self, address: Any, kind: Any = VECTOR) -> Any:
        return self.builder.load(self.builder.inttoptr(address, kind.as_pointer()), align=4)

    def store(self, address: Any, value: Any) -> None:
        self.builder.store(value, self.builder.inttoptr(address, value.type.as_pointer()), align=4)

    def splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(VECTOR(None), scalar, ir.IntType(32)(0))
        return self.shuffle(first, first, [0] * LANES)

    def shuffle(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(a, b, INTEGERS(list(lanes)))

    def scratch(self, floats: int) -> Any:
        """The address of memory on the stack. Call it before any loop."""
        room = self.builder.alloca(FLOAT, max(floats, 1))
        room.align = 64
        return self.builder.ptrtoint(room, INDEX)

    def builtin(self, name: str, *vectors: Any) -> Any:
        """One of LLVM's functions of vectors."""
        name, kind = f"llvm.{name}.v{LANES}f32", ir.FunctionType(VECTOR, [VECTOR] * len(vectors))
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.builder.call(function, vectors)
