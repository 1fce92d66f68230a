"""The same diffusion noise on every device, or torch's own without torch. Usage: python same_noise.py [ADDRESS]"""

import sys

import tensorgen

with tensorgen.Client(*sys.argv[1:]) as client:
    latents = tensorgen.Normal((1, 4, 64, 64), seed=3, dtype="float16")
    devices = [device.name for device in client.devices() if device.available]
    assert len({client.fetch(latents, device=device).tobytes() for device in devices}) == 1
    print("the same bytes on", ", ".join(devices))

    rng = client.generator(42, profile="torch-exact")  # torch.manual_seed(42)
    print("torch.randn(4):", rng.normal(4))
    print("torch.randint(1000, (4,)):", rng.uniform(4, 0, 1000, dtype="int64"))
