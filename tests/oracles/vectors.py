"""The `vector.`, `matrix.` and `quat.` nodes against NumPy and SciPy, in double precision."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from kernelgraph.model.types import ELEMENTS
from oracles import Typed, oracle


def compare(case, function, result_element, **inputs):
    """`function` takes one element of each input."""
    element = ELEMENTS[result_element]
    rows = zip(*(given.array.astype(float) for given in inputs.values()), strict=True)
    expected = np.array([function(*row) for row in rows], element.dtype).reshape(-1, *element.shape)
    tolerance = 200 * np.finfo(element.dtype).eps
    np.testing.assert_allclose(case.run(**inputs), expected, tolerance, tolerance, strict=True)


def scalar(case):
    return {"float32": "float", "float64": "double", "int32": "int"}[ELEMENTS[case.element].dtype.name]


def with_zero(given):
    """The second element, if there is one, has no direction."""
    given.array[1:2] = 0
    return given


def unit(vector):
    return vector / (np.linalg.norm(vector) or 1)


@oracle("vector.make2", "vector.make3", "vector.make4")
def make(case):
    vectors = case.sample(low=-99, high=99).array
    components = {name: Typed(f"{scalar(case)}[]", column) for name, column in zip("xyzw", vectors.T, strict=False)}
    np.testing.assert_array_equal(case.run(**components, type=case.element), vectors, strict=True)


@oracle("vector.split2", "vector.split3", "vector.split4")
def split(case):
    vector = case.sample(low=-99, high=99)
    components = case.run(vector=vector)
    assert "".join(components) == "xyzw"[: vector.array.shape[1]]
    np.testing.assert_array_equal(np.stack(list(components.values()), axis=1), vector.array, strict=True)


@oracle("vector.dot")
def dot(case):
    compare(case, np.dot, scalar(case), a=case.sample(), b=case.sample())


@oracle("vector.cross")
def cross(case):
    compare(case, np.cross, case.element, a=case.sample(), b=case.sample())


@oracle("vector.length")
def length(case):
    compare(case, np.linalg.norm, scalar(case), vector=with_zero(case.sample()))


@oracle("vector.distance")
def distance(case):
    compare(case, lambda a, b: np.linalg.norm(a - b), scalar(case), a=case.sample(), b=case.sample())


@oracle("vector.normalize")
def normalize(case):
    compare(case, unit, case.element, vector=with_zero(case.sample()))


def projector(direction):
    return direction[:, None] @ np.linalg.pinv(direction[:, None])


@oracle("vector.project")
def project(case):
    compare(case, lambda v, d: projector(d) @ v, case.element, vector=case.sample(), onto=with_zero(case.sample()))


@oracle("vector.reflect")
def reflect(case):
    inputs = {"vector": case.sample(), "normal": with_zero(case.sample())}
    compare(case, lambda v, n: (np.eye(len(v)) - 2 * projector(n)) @ v, case.element, **inputs)


@oracle("matrix.multiply")
def matrix_multiply(case):
    compare(case, np.matmul, case.element, a=case.sample(), b=case.sample())


@oracle("matrix.transpose")
def transpose(case):
    compare(case, np.transpose, case.element, matrix=case.sample())


@oracle("matrix.inverse")
def matrix_inverse(case):
    matrix = case.sample()
    matrix.array += 7 * np.eye(matrix.array.shape[1])  # far from singular
    compare(case, np.linalg.inv, case.element, matrix=matrix)


@oracle("matrix.determinant")
def determinant(case):
    compare(case, np.linalg.det, scalar(case), matrix=case.sample())


@oracle("matrix.apply2", "matrix.apply3", "matrix.apply4")
def apply(case):
    n = case.id[-1]
    compare(case, np.matmul, f"vec{n}", matrix=case.sample(element=f"mat{n}{n}"), vector=case.sample(element=f"vec{n}"))


@oracle("matrix.compose")
def compose(case):
    def matrix(translation, rotation, scale):
        linear = Rotation.from_quat(rotation).as_matrix() @ np.diag(scale)
        return np.block([[linear, translation[:, None]], [np.zeros(3), 1]])

    translation, rotation, scale = (case.sample(element=element) for element in ("vec3", "quat", "vec3"))
    compare(case, matrix, "mat44", translation=translation, rotation=rotation, scale=scale)


@oracle("matrix.transform_point")
def transform_point(case):
    matrix, point = case.sample(element="mat44"), case.sample(element="vec3")
    matrix.array[:, 3, 3] += 15  # so that w is far from 0
    compare(case, lambda m, p: m[:3] @ [*p, 1] / (m[3] @ [*p, 1]), "vec3", matrix=matrix, point=point)


@oracle("matrix.transform_direction")
def transform_direction(case):
    matrix, direction = case.sample(element="mat44"), case.sample(element="vec3")
    compare(case, lambda m, d: m[:3, :3] @ d, "vec3", matrix=matrix, direction=direction)


@oracle("quat.from_axis_angle")
def from_axis_angle(case):
    def turn(axis, degrees):
        return Rotation.from_rotvec(unit(axis) * degrees, degrees=True).as_quat()

    compare(case, turn, "quat", axis=with_zero(case.sample(element="vec3")), degrees=case.sample(low=-400, high=400))


@oracle("quat.from_euler")
def from_euler(case):
    degrees = case.sample(low=-180, high=180, element="vec3")
    compare(case, lambda angles: Rotation.from_euler("xyz", angles, degrees=True).as_quat(), "quat", degrees=degrees)


@oracle("quat.multiply")
def quat_multiply(case):
    def product(a, b):
        return (Rotation.from_quat(a) * Rotation.from_quat(b)).as_quat() * np.linalg.norm(a) * np.linalg.norm(b)

    compare(case, product, "quat", a=case.sample(element="quat"), b=case.sample(element="quat"))


@oracle("quat.inverse")
def quat_inverse(case):
    rotation = case.sample(element="quat")
    compare(case, lambda q: Rotation.from_quat(q).inv().as_quat() / np.linalg.norm(q), "quat", rotation=rotation)


@oracle("quat.rotate")
def rotate(case):
    rotation, vector = case.sample(element="quat"), case.sample(element="vec3")
    compare(case, lambda q, v: Rotation.from_quat(q).apply(v), "vec3", rotation=rotation, vector=vector)


@oracle("quat.slerp")
def slerp(case):
    a, b, t = case.sample(element="quat"), case.sample(element="quat"), case.sample(low=0, high=1)
    b.array[1:2] = a.array[1:2]  # no axis leads from a rotation to itself
    compare(case, lambda a, b, t: Slerp([0, 1], Rotation.from_quat([a, b]))(t).as_quat(), "quat", a=a, b=b, t=t)


@oracle("quat.to_matrix")
def to_matrix(case):
    compare(case, lambda q: Rotation.from_quat(q).as_matrix(), "mat33", rotation=case.sample(element="quat"))
