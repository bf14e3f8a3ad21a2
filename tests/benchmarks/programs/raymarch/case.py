"""Sphere tracing of a signed distance field at 400 x 240, with normals, soft shadows and fog."""

tolerance = 2e-3
outliers = 0.002


def inputs():
    return {"width": 400, "height": 240, "blend": 0.4}


def result(runner):
    return runner.run(copy=False)["result"]
