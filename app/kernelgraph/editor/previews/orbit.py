"""The OpenGL view: lit triangles, and points as dots or as balls."""

import math

import numpy as np
from OpenGL import GL
from pyqtgraph.opengl import GLViewWidget
from pyqtgraph.opengl.GLGraphicsItem import GLGraphicsItem
from PySide6.QtCore import Qt
from PySide6.QtGui import QVector3D
from PySide6.QtOpenGL import QOpenGLShader, QOpenGLShaderProgram

from kernelgraph.editor import theme
from kernelgraph.editor.previews.scene import TILT, TURN, dot_size, in_3d
from kernelgraph.editor.previews.views import VIRIDIS
from kernelgraph.model.values import Array, finite_range
from kernelgraph.worker.messages import Preview

_CLAY = (0.78, 0.76, 0.72)
_FIELD_OF_VIEW = 40  # degrees, across

_VERTEX = """#version 120
uniform mat4 modelview, projection;
uniform float pixels, dot_size;  // pixels: how many a length of 1 covers, at a distance of 1
attribute vec3 point, color, normal;
attribute float radius;
varying vec3 seen, paint, facing;
varying float ball;
void main() {
    seen = (modelview * vec4(point, 1.0)).xyz;
    facing = mat3(modelview) * normal;
    paint = color;
    ball = radius;
    gl_Position = projection * vec4(seen, 1.0);
    gl_PointSize = radius > 0.0 ? max(2.0 * radius * pixels / -seen.z, 1.5) : dot_size;
}
"""
_LIGHT = """#version 120
varying vec3 seen, paint, facing;
varying float ball;
vec4 lit(vec3 n) {  // by lamps that move with the camera
    vec3 key = vec3(-0.41, 0.66, 0.63), fill = vec3(0.8, -0.1, 0.59);
    float diffuse = 0.26 + 0.08 * n.y + 0.66 * max(dot(n, key), 0.0) + 0.16 * max(dot(n, fill), 0.0);
    float gloss = pow(max(dot(n, normalize(key - normalize(seen))), 0.0), 48.0);
    return vec4(paint * diffuse + 0.22 * gloss, 1.0);
}
"""
_SURFACE = """
void main() {
    vec3 face = normalize(cross(dFdx(seen), dFdy(seen)));  // always towards the camera
    gl_FragColor = lit(dot(facing, facing) > 0.0 ? normalize(dot(facing, face) < 0.0 ? -facing : facing) : face);
}
"""
_DOT = """
void main() {
    vec2 at = (2.0 * gl_PointCoord - 1.0) * vec2(1.0, -1.0);
    if (dot(at, at) > 1.0) discard;
    gl_FragColor = ball > 0.0 ? lit(vec3(at, sqrt(1.0 - dot(at, at)))) : vec4(paint, 1.0);
}
"""
_ATTRIBUTES = ("point", "color", "normal", "radius")


class OrbitView(GLViewWidget):
    def __init__(self) -> None:
        super().__init__()
        # In a native window of its own, or Qt would draw the whole editor through OpenGL: without a GPU, at a third of
        # the frame rate.
        self.setAttribute(Qt.WidgetAttribute.WA_DontCreateNativeAncestors)
        self.setAttribute(Qt.WidgetAttribute.WA_NativeWindow)
        self.setBackgroundColor(theme.color("deep"))
        self.setCameraParams(fov=_FIELD_OF_VIEW)
        self.geometry_item = _Geometry()
        self.geometry_item.rotate(90, 1, 0, 0)  # pyqtgraph's z is up
        self.addItem(self.geometry_item)
        self.is_flat = False

    def display(self, preview: Preview) -> None:
        self.is_flat = preview.data.shape[1] == 2
        self.geometry_item.take(preview)

    def frame_all(self) -> None:
        points = self.geometry_item.arrays[0]
        if points is None or not len(points):
            return
        low, high = np.array([finite_range(axis) for axis in points.T]).T
        x, y, z = (low + high) / 2
        narrowest = math.tan(math.radians(_FIELD_OF_VIEW / 2)) * min(0.95, 1.1 * self.height() / max(self.width(), 1))
        self.setCameraPosition(
            pos=QVector3D(x, -z, y),
            distance=float(np.linalg.norm(high - low)) / 2 / narrowest or 1,
            elevation=0 if self.is_flat else math.degrees(TILT),
            azimuth=-90 if self.is_flat else math.degrees(TURN) - 90,
        )


class _Geometry(GLGraphicsItem):
    """pyqtgraph's own mesh takes a second to work out normals, and lights only one side."""

    def __init__(self) -> None:
        super().__init__()
        self.setGLOptions("opaque")
        self.arrays: list[Array | None] = [None] * len(_ATTRIBUTES)
        self.triangles: Array = np.zeros((0, 3), np.uint32)
        self.dots: Array = np.zeros(0, np.uint32)  # the points that are in no triangle
        self.programs: dict[str, QOpenGLShaderProgram] = {}

    def take(self, preview: Preview) -> None:
        arrays = in_3d(preview.data), _colors(preview), preview.normals, preview.radii
        self.arrays = [None if array is None else np.ascontiguousarray(array, np.float32) for array in arrays]
        self.triangles = np.ascontiguousarray(() if preview.triangles is None else preview.triangles, np.uint32)
        alone = np.ones(len(preview.data), bool)
        alone[self.triangles] = False
        self.dots = np.flatnonzero(alone).astype(np.uint32)
        self.update()

    def paint(self) -> None:
        self.setupGLState()
        GL.glEnable(GL.GL_POINT_SPRITE)
        GL.glEnable(GL.GL_PROGRAM_POINT_SIZE)
        for place, array in enumerate(self.arrays):
            if array is None:
                GL.glVertexAttrib3f(place, 0, 0, 0)
            else:
                GL.glEnableVertexAttribArray(place)
                GL.glVertexAttribPointer(place, 3 if array.ndim == 2 else 1, GL.GL_FLOAT, False, 0, array)
        for shader, mode, indices in ((_SURFACE, GL.GL_TRIANGLES, self.triangles), (_DOT, GL.GL_POINTS, self.dots)):
            if indices.size:
                program = self._bound(shader)
                GL.glDrawElements(mode, indices.size, GL.GL_UNSIGNED_INT, indices)
                program.release()
        for place in range(len(self.arrays)):
            GL.glDisableVertexAttribArray(place)

    def _bound(self, shader: str) -> QOpenGLShaderProgram:
        if shader not in self.programs:
            program = self.programs[shader] = QOpenGLShaderProgram()
            program.addShaderFromSourceCode(QOpenGLShader.ShaderTypeBit.Vertex, _VERTEX)
            program.addShaderFromSourceCode(QOpenGLShader.ShaderTypeBit.Fragment, _LIGHT + shader)
            for place, name in enumerate(_ATTRIBUTES):
                program.bindAttributeLocation(name, place)
            program.link()
        program, view = self.programs[shader], self.view()
        program.bind()
        program.setUniformValue(program.uniformLocation("modelview"), self.modelViewMatrix())
        program.setUniformValue(program.uniformLocation("projection"), self.projectionMatrix())
        pixels = view.deviceWidth() / 2 / math.tan(math.radians(view.opts["fov"] / 2))
        GL.glUniform1f(program.uniformLocation("pixels"), pixels)
        GL.glUniform1f(program.uniformLocation("dot_size"), dot_size(len(self.dots)) * view.devicePixelRatioF())
        return program


def _colors(preview: Preview) -> Array:
    """The geometry's own, else clay for a mesh, and by height for points."""
    if preview.colors is not None:
        return preview.colors
    if preview.triangles is not None:
        return np.full(preview.data.shape, _CLAY, np.float32)
    heights = preview.data[:, 1].astype(float)
    low, high = finite_range(heights)
    shades: Array = VIRIDIS[(64 + 191 * (heights - low) / (high - low or 1)).astype(int), :3] / np.float32(255)
    return shades
