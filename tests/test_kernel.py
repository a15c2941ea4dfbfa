"""The CPU kernel against plain `jit`, both compiled as users get them."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jax import lax
from support import Toy, program_of

import tdax
from tdax.run import kernel, rewrites

pytestmark = pytest.mark.optimised
CPU = jax.devices("cpu")[0]
TOLERANCE = {
    "float64": 1e-11,
    "float32": 2e-5,
    "float16": 5e-3,
    "bfloat16": 4e-2,
}


def check(function, *arrays, path=None, dense=False, narrowest=None):
    """Compares the two, and gives the kernel's side."""
    with jax.default_device(CPU):
        expected = jax.jit(function)(*arrays)
        lowering = kernel.lower(lambda _, *rest: function(*rest), (), *arrays, dense=dense)
        found, _ = lowering.lowered.compile()((), *arrays)
    assert path is None or path in lowering.path.removeprefix("plain XLA: the kernel")
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        tolerance, a, b = (
            max(TOLERANCE.get(name, 0) for name in (a.dtype.name, narrowest)),
            *(np.array(x, float) for x in (a, b)),
        )
        size = abs(b[np.isfinite(b)]).max(initial=1)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * size)
    return lowering


def random(*shape, dtype="float32", seed=0):
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    kind = np.dtype(dtype).kind
    return {"b": values > 0, "i": 9 * values, "u": abs(9 * values)}.get(kind, values).astype(dtype)


def with_gradients(function, *arrays):
    """`function`, which also gives its pull-back to each of `arrays` if they are floats."""
    if not all(jnp.issubdtype(a.dtype, jnp.floating) for a in arrays):
        return function

    def both(*args):
        floats, rest = args[: len(arrays)], args[len(arrays) :]
        out, pull = jax.vjp(lambda *floats: function(*floats, *rest), *floats)
        return out, pull(random(*out.shape, dtype=out.dtype, seed=7))

    return both


# Each case compiles twice. `make jax-check` runs four times as many.
compiled_cases = settings(max_examples=settings().max_examples * 2 // 5)
one_of = st.sampled_from
types = one_of(["float32"] * 4 + ["float64", "float16", "bfloat16", "int32", "uint8", "bool"])
modes = one_of([None, "clip", "drop", "promise_in_bounds"])
sides = one_of([1, 2, 5, 32, 33, 70, 150])
INDEXINGS = [
    lambda i: i,
    lambda i: i[0],
    lambda i: (slice(None), i),
    lambda i: (i, i[::-1]),
    lambda i: (i[1], slice(1, 3)),
    lambda i: (i[:, None], slice(None), i[:2]),
    lambda i: (..., i.reshape(2, 2)),
]
indexings = one_of(INDEXINGS)


@st.composite
def places(draw, unique=False):
    """Four indices, some of them negative or past the end."""
    dtype = draw(one_of(["int32", "int32", "uint32", "int64", "int8", "uint8"]))
    low = 0 if unique or dtype[0] == "u" else -8
    return np.array(
        draw(st.lists(st.integers(low, 8), min_size=4, max_size=4, unique=unique)), dtype
    )


@compiled_cases
@given(types, indexings, places(), modes, st.booleans())
def test_gathers_and_their_gradients(dtype, index, at, mode, batched):
    def gather(table, at):
        return table.at[index(at)].get(mode=mode)

    table = random(*[2] * batched, 5, 4, 6, dtype=dtype)
    function, at = (jax.vmap(gather), np.stack([at, at[::-1]])) if batched else (gather, at)
    with jax.enable_x64(True):
        check(with_gradients(function, table), table, at)


@pytest.mark.parametrize("kinds", [["add"], ["set", "set", "subtract", "min", "max", "apply"]])
@compiled_cases
@given(types, indexings, modes, st.data())
def test_scatters_and_their_gradients(kinds, dtype, index, mode, data):
    kind = data.draw(one_of(kinds if dtype != "bool" else ["set", "max"]))
    # Which of two writes to one place wins is not defined.
    at = data.draw(places(unique=kind == "set"))
    table = random(5, 4, 6, dtype=dtype)

    def scatter(table, updates, at):
        where = table.at[index(at)]
        if kind == "apply":
            return where.apply(lambda x: x + x, mode=mode)
        return getattr(where, kind)(updates, mode=mode)

    with jax.enable_x64(True):
        updates = random(*jnp.asarray(table)[index(at)].shape, dtype=dtype, seed=1)
        function = scatter if kind == "apply" else with_gradients(scatter, table, updates)
        check(function, table, updates, at)


@compiled_cases
@given(one_of([lax.scatter, lax.scatter_add]), st.integers(-3, 7), st.integers(-3, 7), modes)
def test_a_window_that_lies_partly_outside(scatter, row, column, mode):
    numbers = lax.ScatterDimensionNumbers((0, 1), (), (1, 0))
    function = lambda table, at, window: scatter(table, at, window, numbers, mode=mode)  # noqa: E731
    check(function, random(5, 6), np.array([column, row], np.int32), random(2, 3), path="kernel")


@compiled_cases
@given(
    st.tuples(*[st.integers(1, 3)] * 2),
    st.tuples(*[st.integers(1, 2)] * 2),
    one_of(["SAME", "VALID", ((2, 0), (1, -1))]),
    one_of([(1, 1), (2, 1)]),
    one_of([("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NWHC")]),
)
def test_convolutions_and_their_gradients(window, strides, padding, gaps, numbers):
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, strides, padding, None, gaps, numbers)

    size = dict(zip("NCHW", (2, 3, 7, 6), strict=True))
    x = random(*map(size.get, numbers[0]))
    w = random(*map(dict(zip("OIHW", (4, 3, *window), strict=True)).get, numbers[1]), seed=1)
    lowering = check(with_gradients(convolve, x, w), x, w, path="no convolution")
    assert "convolution" not in kernel.operations(lowering.lowered)


def test_products_that_are_too_large_for_the_kernel():
    def products(a, b):
        return jnp.einsum("km,kn->mn", a, b), jnp.einsum("mk,nk->mn", b[:9], b[:20]), b @ b.T

    check(products, random(300, 40), random(300, 200), path="32,768 entries")


@compiled_cases
@given(sides, sides, sides, one_of(["mk,kn->mn", "km,kn->mn", "mk,nk->nm"]))
def test_matrix_products_and_their_gradients(m, k, n, pattern):
    size = {"m": m, "k": k, "n": n}
    a, b = (random(*map(size.get, side), seed=i) for i, side in enumerate(pattern[:5].split(",")))
    check(with_gradients(lambda a, b: jnp.einsum(pattern, a, b), a, b), a, b, path="kernel")


@compiled_cases
@given(
    one_of(["abc,cb->a", "abc,db->dca", "abc,ac->ab", "abc,cd->bad", "a,b->ab", "c,c->"]),
    types.filter(lambda dtype: dtype != "bool"),
    one_of([None, None, "float32", "float64"]),
    one_of([None, "highest", "bfloat16"]),
)
def test_products_of_any_shape_and_type(pattern, dtype, preferred, precision):
    assume(dtype != "bfloat16" or preferred is None)  # Plain XLA cannot run those on a CPU.
    size = {"a": 3, "b": 6, "c": 17, "d": 9}
    sides = pattern.split("->")[0].split(",")
    a, b = (random(*map(size.get, side), dtype=dtype, seed=i) for i, side in enumerate(sides))
    options = {"preferred_element_type": preferred, "precision": precision}
    with jax.enable_x64(True):
        check(
            with_gradients(lambda a, b: jnp.einsum(pattern, a, b, **options), a, b),
            a,
            b,
            narrowest=preferred,
        )


@compiled_cases
@given(
    one_of([jnp.sum, jnp.sum, jnp.sum, jnp.mean, jnp.max, jnp.argmin, jnp.cumsum, jnp.any]),
    types,
    sides,
    sides,
    one_of([1, 1, 0, None]),
    st.booleans(),
)
def test_reductions_and_their_gradients(reduce, dtype, rows, columns, axis, dense):
    x = random(rows, columns, dtype=dtype)
    function = lambda x: reduce(x, axis)  # noqa: E731
    with jax.enable_x64(True):
        smooth = reduce not in (jnp.argmin, jnp.any)
        check(with_gradients(function, x) if smooth else function, x, dense=dense)


@pytest.mark.parametrize("size", [4, 32, 500])
def test_dense_kernels_with_a_matrix_for_each_lane(size):
    errors = jax.vmap(lambda matrix, w: jnp.linalg.norm(matrix @ w - jnp.sum(w)))
    check(errors, random(32, 200, size), random(32, size), path="kernel", dense=True)


def test_every_operation_that_the_kernel_admits():
    # jax 0.12 begins to emit fma, and spells out the others or calls a library for them.
    absent = {"fma"} if jax.__version_info__ < (0, 12) else {"digamma", "lgamma", "erfc", "erf_inv"}
    of_positive = {"acosh", "digamma", "lgamma", "log", "rsqrt", "sqrt"} - absent

    def everything(x, n):
        unit = jnp.tanh(x) / 2
        of_unit = (
            "abs acos asin asinh atan atanh cbrt ceil cos cosh erf erf_inv erfc exp expm1 floor "
            "is_finite log1p neg round sign sin sinh square tan"
        )
        return (
            [getattr(lax, name)(unit) for name in of_unit.split()],
            [getattr(lax, name)(unit + 2) for name in sorted(of_positive)],
            [
                f(unit + 2, x)
                for f in (lax.atan2, lax.max, lax.min, lax.nextafter, lax.pow, lax.rem)
            ],
            [f(n, n[::-1] % 7) for f in (lax.shift_left, lax.shift_right_arithmetic)],
            [lax.clz(n), lax.population_count(n), ~n ^ 5, n & 3 | 8, x.view(jnp.int32)],
            [
                jnp.round(x),
                lax.clamp(-0.5, x, 0.5),
                jnp.cumsum(x),
                jnp.pad(x, 1),
                x[n],
                x - x.max(),
            ],
            lax.switch(n[0] % 2, [jnp.sin, jnp.cos], x),
            lax.fori_loop(0, 3, lambda i, y: y.at[i].set(y[i + 1]), x),
            jnp.outer(x, x) @ jnp.outer(x, unit).T,
            jax.random.bits(jax.random.fold_in(tdax.seed_key(0), n[0]), (3,)),
        )

    lowering = check(everything, random(9), random(9, dtype="int32"), path="kernel")
    assert kernel.operations(lowering.lowered) == kernel.OPERATIONS - absent


def test_other_work_takes_the_ordinary_path_and_says_why():
    check(lambda a, unused: a + 1, random(3), random(2), path="kernel")
    check(lambda a, empty: a + empty.sum(), random(3), random(0), path="empty arrays")
    check(jnp.sort, random(9), path="no sort")
    check(jnp.linalg.inv, random(3, 3), path="custom_call")
    check(lambda a: a @ a, random(300, 300), path="32,768 entries")


def test_an_operation_with_a_parameter_that_no_rule_knows_is_left_alone():
    jaxpr = jax.make_jaxpr(jnp.matmul)(random(8, 8), random(8, 8))
    (eqn,) = jaxpr.eqns
    newer = jaxpr.replace(eqns=[eqn.replace(params=eqn.params | {"rounding": "down"})])
    found = [rewrites.rewrite(each).eqns[0].primitive.name for each in (jaxpr, newer)]
    assert found == ["kernel_dot_general", "dot_general"]


def counted_in_a_ref(t, key):
    count = jax.new_ref(1.0)
    count[...] += t
    return count[...]


def wide_product(t, key):
    hundreds = jnp.full((8, 16), 100 + 0 * t, jnp.float16)
    return jnp.matmul(hundreds, hundreds.T, preferred_element_type=jnp.float32)[0, 0] / 5


@pytest.mark.parametrize(
    ("reward", "total"),
    [
        (lambda t, _: jnp.ones(3).at[t % 3].apply(jnp.exp).sum(), 5 * (2 + np.e)),
        (lambda t, _: jax.grad(lambda w: w[jnp.array([0, t])].sum())(jnp.ones(3))[2], 1),
        (wide_product, 160_000),
        (counted_in_a_ref, 15),
    ],
)
def test_a_users_code_means_what_it_means_in_jax(reward, total):
    runs = tdax.compare(Toy(reward), ["sarsa"], seeds=1, episodes=1)
    assert runs.episode_return.item() == pytest.approx(total)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU has the kernel")
class TestPrograms:
    def test_the_result_records_the_path(self):
        options = {"seeds": 1, "episodes": 1}
        fast, plain = (
            tdax.compare(Toy(), ["sarsa"], plain_xla=on, **options) for on in (False, True)
        )
        assert (fast.path.item(), plain.path.item()) == ("kernel", "plain XLA: asked for")
        assert fast.fingerprint != plain.fingerprint

    @pytest.mark.parametrize("plain", [False, True])
    def test_xla_keeps_the_whole_loop_in_one_call(self, plain):
        compiled = program_of(Toy(), "sarsa", plain_xla=plain).compiled("advance", CPU).as_text()
        entry = compiled[compiled.index("\nENTRY") :]
        ours = re.search(r'to_apply=%xla_metadata_call.*xla_cpu_small_call="true"', entry)
        assert bool(ours and " while(" not in entry) != plain

    @pytest.mark.parametrize(
        ("env", "agent"),
        [
            ("cartpole-grl", "grl"),
            ("Breakout-MinAtar", "dqn:filters=0"),
            ("cartpole-atdmc", "sarsa+atdmc"),
        ],
    )
    def test_larger_agents_take_the_kernel(self, env, agent):
        program = program_of(env, agent, every=9, evaluate=2)
        assert {program.lowering(name, CPU).path for name in ("advance", "evaluate")} == {"kernel"}
