"""Every parameter of a model in one call. Usage: python many_small_tensors.py [ADDRESS]"""

import sys

import tensorgen

shapes = {f"layer{layer}.{name}": shape for name, shape in (("weight", (32, 32)), ("bias", 32)) for layer in range(50)}

with tensorgen.Client(*sys.argv[1:]) as client:
    recipes = [tensorgen.Uniform(shape, -0.1, 0.1, seed=1, stream=at) for at, shape in enumerate(shapes.values())]
    parameters = dict(zip(shapes, client.batch(recipes), strict=True))
    print(len(parameters), "tensors; layer7.weight is", parameters["layer7.weight"].shape)
