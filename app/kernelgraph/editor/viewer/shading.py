"""The OpenGL calls that draw a scene: lit triangles, lines, and points as dots or as balls."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from OpenGL import GL
from OpenGL.GL.ARB.draw_instanced import glDrawElementsInstancedARB
from OpenGL.GL.ARB.instanced_arrays import glVertexAttribDivisorARB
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
    GHOST_BIAS,
    GHOST_OPACITY,
    GROUND_BIAS,
    NEAREST,
    Camera,
    Scene,
    SceneCopies,
)

_VERTEX = """
uniform mat4 modelview, projection;
uniform float pixels, dot_size, bias, opacity;  // pixels: how many a length of 1 covers, at a distance of 1
attribute vec3 point, normal;
attribute vec4 color, row0, row1, row2;  // the rows of a copy's matrix
attribute float radius;
attribute vec2 uv;
varying vec3 seen, facing;
varying vec4 paint;
varying float ball;
varying vec2 mapped;
void main() {
    vec4 placed = vec4(point, 1.0);
    vec3 turned = normal;
    ball = radius;
    if (IS_COPY) {
        mat3 cofactors = mat3(cross(row1.xyz, row2.xyz), cross(row2.xyz, row0.xyz), cross(row0.xyz, row1.xyz));
        placed.xyz = vec3(dot(row0, placed), dot(row1, placed), dot(row2, placed));
        turned = normal * cofactors;
        turned /= max(length(turned), 1e-30);
        ball *= pow(abs(dot(row0.xyz, cofactors[0])), 1.0 / 3.0);
    }
    seen = (modelview * placed).xyz;
    facing = mat3(modelview) * turned;
    paint = vec4(color.rgb, color.a * opacity);
    mapped = uv;
    gl_Position = projection * vec4(seen * bias, 1.0);
    gl_PointSize = radius > 0.0 ? max(2.0 * ball * length(modelview[0].xyz) * pixels / -seen.z, 1.5) : dot_size;
}
"""
_LIGHT = """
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
varying vec2 mapped;
void main() {
    vec3 face = normalize(cross(dFdx(seen), dFdy(seen)));  // always towards the camera
    gl_FragColor = lit(dot(facing, facing) > 0.0 ? normalize(dot(facing, face) < 0.0 ? -facing : facing) : face);
    if (HAS_UVS) gl_FragColor.rgb *= 1.0 - 0.4 * mod(floor(8.0 * mapped.x) + floor(8.0 * mapped.y), 2.0);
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
_ATTRIBUTES = ("point", "color", "normal", "radius", "uv", "row0", "row1", "row2")
_SHADERS = {GL.GL_TRIANGLES: _SURFACE, GL.GL_POINTS: _DOT, GL.GL_LINES: _LINE}
_FARTHEST = 1e4  # times the camera's distance


class Rasterizer:
    """Draws scenes into a framebuffer. Use it only on the thread where the OpenGL context is current."""

    def __init__(self) -> None:
        self._program = functools.cache(_program)
        self._format = QOpenGLFramebufferObjectFormat()
        self._format.setAttachment(QOpenGLFramebufferObject.Attachment.Depth)
        is_software = b"llvmpipe" in GL.glGetString(GL.GL_RENDERER)
        self._most = 2_000_000 if is_software else 200_000_000  # triangles, beyond which far copies become balls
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
        self._draw_part(scene, None, camera, bias, opacity)
        for copies in scene.within(self._most, camera).copies:
            self._draw_part(copies.scene, copies, camera, bias, opacity)

    def _draw_part(self, scene: Scene, copies: SceneCopies | None, camera: Camera, bias: float, opacity: float) -> None:
        has_own_colors = not copies or copies.colors is None
        colors = scene.colors if not copies or copies.colors is None else copies.colors
        rows = list(np.ascontiguousarray(copies.matrices.swapaxes(0, 1))) if copies else [None] * 3
        for place, array in enumerate((scene.points, colors, scene.normals, scene.radii, scene.uvs, *rows)):
            if array is None:
                GL.glDisableVertexAttribArray(place)
                GL.glVertexAttrib3f(place, 0, 0, 0)
            else:
                kind = GL.GL_UNSIGNED_BYTE if array is colors else GL.GL_FLOAT
                GL.glEnableVertexAttribArray(place)
                GL.glVertexAttribPointer(place, math.prod(array.shape[1:]), kind, array is colors, 0, array)
        names = ["row0", "row1", "row2"] * bool(copies) + ["color"] * (not has_own_colors)
        for name in names:
            glVertexAttribDivisorARB(_ATTRIBUTES.index(name), 1)
        axes, height = camera.axes / camera.distance, self._framebuffer.height()
        modelview = QMatrix4x4([*np.column_stack([axes, -axes @ camera.eye]).ravel().tolist(), 0, 0, 0, 1])
        projection = QMatrix4x4()
        angle = math.degrees(2 * math.atan(0.5 / camera.focal))
        projection.perspective(angle, self._framebuffer.width() / height, NEAREST, _FARTHEST)
        for mode, indices in zip(_SHADERS, (scene.triangles, scene.dots, scene.lines), strict=True):
            if not indices.size:
                continue
            is_blended = mode == GL.GL_LINES or opacity < 1
            program = self._program(mode, bool(copies), scene.uvs is not None)
            program.bind()
            program.setUniformValue(program.uniformLocation("modelview"), modelview)
            program.setUniformValue(program.uniformLocation("projection"), projection)
            GL.glUniform1f(program.uniformLocation("pixels"), camera.focal * height)
            GL.glUniform1f(program.uniformLocation("dot_size"), scene.dot_size(height))
            GL.glUniform1f(program.uniformLocation("bias"), bias if is_blended else 1)
            GL.glUniform1f(program.uniformLocation("opacity"), opacity)
            (GL.glEnable if is_blended else GL.glDisable)(GL.GL_BLEND)
            elements = mode, indices.size, GL.GL_UNSIGNED_INT, indices.view(np.uint32)
            if copies:
                glDrawElementsInstancedARB(*elements, len(copies.matrices))
            else:
                GL.glDrawElements(*elements)
        for name in names:
            glVertexAttribDivisorARB(_ATTRIBUTES.index(name), 0)


def _program(mode: int, is_copy: bool, has_uvs: bool) -> QOpenGLShaderProgram:
    program = QOpenGLShaderProgram()
    Stage = QOpenGLShader.ShaderTypeBit
    for place, name in enumerate(_ATTRIBUTES):
        program.bindAttributeLocation(name, place)
    header = f"#version 120\nconst bool IS_COPY = bool({is_copy:d}), HAS_UVS = bool({has_uvs:d});"
    stages = (Stage.Vertex, header + _VERTEX), (Stage.Fragment, header + _LIGHT + _SHADERS[mode])
    if not (all(program.addShaderFromSourceCode(*stage) for stage in stages) and program.link()):
        raise OSError(program.log())
    return program
