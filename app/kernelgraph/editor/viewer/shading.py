"""The OpenGL calls that draw a scene: lit triangles, lines, and points as dots or as balls."""

import math
from collections.abc import Sequence

import numpy as np
from OpenGL import GL
from PySide6.QtCore import QSize
from PySide6.QtGui import QImage, QMatrix4x4
from PySide6.QtOpenGL import (
    QOpenGLFramebufferObject,
    QOpenGLFramebufferObjectFormat,
    QOpenGLShader,
    QOpenGLShaderProgram,
)

from kernelgraph.editor import theme
from kernelgraph.worker.protocol.scenes import (
    FOCAL_LENGTH,
    GHOST_BIAS,
    GHOST_OPACITY,
    GROUND_BIAS,
    NEAREST,
    Camera,
    Scene,
)

_VERTEX = """#version 120
uniform mat4 modelview, projection;
uniform float pixels, dot_size, bias, opacity;  // pixels: how many a length of 1 covers, at a distance of 1
attribute vec3 point, normal;
attribute vec4 color;
attribute float radius;
varying vec3 seen, facing;
varying vec4 paint;
varying float ball;
void main() {
    seen = (modelview * vec4(point, 1.0)).xyz;
    facing = mat3(modelview) * normal;
    paint = vec4(color.rgb, color.a * opacity);
    ball = radius;
    gl_Position = projection * vec4(seen * bias, 1.0);
    gl_PointSize = radius > 0.0 ? max(2.0 * radius * length(modelview[0].xyz) * pixels / -seen.z, 1.5) : dot_size;
}
"""
_LIGHT = """#version 120
varying vec3 seen, facing;
varying vec4 paint;
varying float ball;
vec4 lit(vec3 n) {  // by lamps that move with the camera, as in the ray-caster
    vec3 key = vec3(-0.41, 0.66, 0.63), fill = vec3(0.8, -0.1, 0.59);
    float diffuse = 0.26 + 0.08 * n.y + 0.66 * max(dot(n, key), 0.0) + 0.16 * max(dot(n, fill), 0.0);
    float gloss = pow(max(dot(n, normalize(key - normalize(seen))), 0.0), 48.0);
    return vec4(paint.rgb * diffuse + 0.22 * gloss, paint.a);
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
    gl_FragColor = ball > 0.0 ? lit(vec3(at, sqrt(1.0 - dot(at, at)))) : paint;
}
"""
_LINE = "void main() { gl_FragColor = paint; }"
_ATTRIBUTES = ("point", "color", "normal", "radius")
_FARTHEST = 1e4  # times the camera's distance


class Rasterizer:
    """Draws scenes into a framebuffer. Use it only on the thread where the OpenGL context is current."""

    def __init__(self) -> None:
        modes = (GL.GL_TRIANGLES, _SURFACE), (GL.GL_POINTS, _DOT), (GL.GL_LINES, _LINE)
        self._programs = {mode: _program(shader) for mode, shader in modes}
        self._format = QOpenGLFramebufferObjectFormat()
        self._format.setAttachment(QOpenGLFramebufferObject.Attachment.Depth)
        is_software = b"llvmpipe" in GL.glGetString(GL.GL_RENDERER)
        self._format.setSamples(0 if is_software else 4)
        self._framebuffer = QOpenGLFramebufferObject(1, 1)
        for ability in (GL.GL_DEPTH_TEST, GL.GL_POINT_SPRITE, GL.GL_PROGRAM_POINT_SIZE):
            GL.glEnable(ability)
        GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ZERO, GL.GL_ONE)
        GL.glClearColor(*(part / 255 for part in bytes.fromhex(theme.COLORS["deep"][1:])), 1)

    def draw(
        self, scene: Scene, ground: Scene | None, camera: Camera, size: QSize, ghosts: Sequence[tuple[Scene, Camera]]
    ) -> QImage:
        size = size.expandedTo(QSize(2, 2))
        if self._framebuffer.size() != size:
            self._framebuffer = QOpenGLFramebufferObject(size, self._format)
        if not self._framebuffer.bind():
            raise OSError("OpenGL has no room for the picture")
        GL.glViewport(0, 0, size.width(), size.height())
        GL.glClear(GL.GL_COLOR_BUFFER_BIT | GL.GL_DEPTH_BUFFER_BIT)
        self._draw(scene, camera, 1 / GROUND_BIAS)
        if ground:
            GL.glDepthMask(False)  # or its faded lines would cut through the ghosts
            self._draw(ground, camera, GROUND_BIAS)
            GL.glDepthMask(True)
        for opacity, test in (
            (0, GL.GL_LESS),
            (GHOST_OPACITY, GL.GL_LEQUAL),
        ):  # first the depths, so that only the nearest shows
            GL.glDepthFunc(test)
            for ghost, its_camera in ghosts:
                self._draw(ghost, its_camera, GHOST_BIAS, opacity)
        GL.glDepthFunc(GL.GL_LESS)
        GL.glFinish()  # PyOpenGL lets other threads run while it waits
        if (image := self._framebuffer.toImage()).isNull():
            raise OSError("OpenGL gave no picture")
        return image

    def _draw(self, scene: Scene, camera: Camera, bias: float, opacity: float = 1) -> None:
        for place, array in enumerate((scene.points, scene.colors, scene.normals, scene.radii)):
            if array is None:
                GL.glDisableVertexAttribArray(place)
                GL.glVertexAttrib3f(place, 0, 0, 0)
            else:
                kind = GL.GL_UNSIGNED_BYTE if array is scene.colors else GL.GL_FLOAT
                GL.glEnableVertexAttribArray(place)
                GL.glVertexAttribPointer(place, math.prod(array.shape[1:]), kind, array is scene.colors, 0, array)
        axes, height = camera.axes / camera.distance, self._framebuffer.height()
        modelview = QMatrix4x4([*np.column_stack([axes, -axes @ camera.eye]).ravel().tolist(), 0, 0, 0, 1])
        projection = QMatrix4x4()
        angle = math.degrees(2 * math.atan(0.5 / FOCAL_LENGTH))
        projection.perspective(angle, self._framebuffer.width() / height, NEAREST, _FARTHEST)
        for (mode, program), indices in zip(
            self._programs.items(), (scene.triangles, scene.dots, scene.lines), strict=True
        ):
            if not indices.size:
                continue
            is_blended = mode == GL.GL_LINES or opacity < 1
            program.bind()
            program.setUniformValue(program.uniformLocation("modelview"), modelview)
            program.setUniformValue(program.uniformLocation("projection"), projection)
            GL.glUniform1f(program.uniformLocation("pixels"), FOCAL_LENGTH * height)
            GL.glUniform1f(program.uniformLocation("dot_size"), scene.dot_size(height))
            GL.glUniform1f(program.uniformLocation("bias"), bias if is_blended else 1)
            GL.glUniform1f(program.uniformLocation("opacity"), opacity)
            (GL.glEnable if is_blended else GL.glDisable)(GL.GL_BLEND)
            GL.glDrawElements(mode, indices.size, GL.GL_UNSIGNED_INT, indices.view(np.uint32))


def _program(shader: str) -> QOpenGLShaderProgram:
    program = QOpenGLShaderProgram()
    Stage = QOpenGLShader.ShaderTypeBit
    for place, name in enumerate(_ATTRIBUTES):
        program.bindAttributeLocation(name, place)
    stages = (Stage.Vertex, _VERTEX), (Stage.Fragment, _LIGHT + shader)
    if not (all(program.addShaderFromSourceCode(*stage) for stage in stages) and program.link()):
        raise OSError(program.log())
    return program
