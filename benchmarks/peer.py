"""Run one tool on some scans, in whichever environment has it, and print its seconds a scan.

python benchmarks/peer.py TOOL OUT_FOLDER --fixed SCAN... --moving SCAN... --labels LABELS...

A registration tool warps the labels of moving scan n onto fixed scan n. `ants-fusion` fuses them all for each.
"""

import argparse
import tempfile
import time
from pathlib import Path


def sesamoid(fixed, moving, labels, out):
    import sesamoid

    transform = sesamoid.register(sesamoid.read_image(fixed), sesamoid.read_image(moving)).transform
    sesamoid.write_labels(transform.warp(sesamoid.read_labels(labels)), out)


def _syn(fixed, moving, labels):
    import ants

    with tempfile.TemporaryDirectory() as folder:
        found = ants.registration(fixed, ants.iMath_normalize(ants.image_read(moving)), "SyN", outprefix=f"{folder}/")
        return found["warpedmovout"], ants.apply_transforms(
            fixed, ants.image_read(labels), found["fwdtransforms"], "genericLabel"
        )


def ants(fixed, moving, labels, out):
    import ants

    ants.image_write(_syn(ants.iMath_normalize(ants.image_read(fixed)), moving, labels)[1], out)


def ants_fusion(fixed, movings, labels, out):
    import ants

    target = ants.iMath_normalize(ants.image_read(fixed))
    images, maps = map(list, zip(*(_syn(target, *pair) for pair in zip(movings, labels, strict=True)), strict=True))
    anywhere = ants.threshold_image(sum(maps[1:], maps[0]), 0.5)
    fused = ants.joint_label_fusion(target, anywhere, images, label_list=maps, rad=2, r_search=1, max_lab_plus_one=True)
    ants.image_write(fused["segmentation"], out)


def greedy(fixed, moving, labels, out):
    from picsl_greedy import Greedy3D

    with tempfile.TemporaryDirectory() as folder:
        run, pair = Greedy3D().execute, f'-V 0 -i "{fixed}" "{moving}" -m NCC 2x2x2 -n 100x50x10'
        run(f"{pair} -a -ia-image-centers -o {folder}/affine.mat")
        run(f"{pair} -it {folder}/affine.mat -o {folder}/warp.nii")
        run(f'-V 0 -rf "{fixed}" -ri LABEL 0.2vox -rm "{labels}" "{out}" -r {folder}/warp.nii {folder}/affine.mat')


def elastix(fixed, moving, labels, out):
    import itk

    _, found = itk.elastix_registration_method(itk.imread(fixed, itk.F), itk.imread(moving, itk.F))
    found.SetParameter("FinalBSplineInterpolationOrder", "0")
    itk.imwrite(itk.transformix_filter(itk.imread(labels, itk.F), found), out)


def convexadam(fixed, moving, labels, out):
    """It takes arrays of one shape, so the moving scan is first laid centre on centre."""
    import numpy as np
    import SimpleITK as sitk
    import torch
    from convexAdam.convex_adam_MIND import convex_adam_pt
    from scipy.ndimage import map_coordinates

    target, source, drawn = sitk.ReadImage(fixed, sitk.sitkFloat32), *map(sitk.ReadImage, (moving, labels))
    centres = [im.TransformContinuousIndexToPhysicalPoint([n / 2 for n in im.GetSize()]) for im in (source, target)]
    shift = sitk.TranslationTransform(3, np.subtract(*centres).tolist())
    source = sitk.Resample(source, target, shift, sitk.sitkLinear, 0, sitk.sitkFloat32, True)
    drawn = sitk.GetArrayFromImage(sitk.Resample(drawn, target, shift, sitk.sitkNearestNeighbor))
    scans = [torch.from_numpy(sitk.GetArrayFromImage(scan)) for scan in (target, source)]
    spacing = 6 if min(drawn.shape) > 100 else 3  # its default grid is too coarse for a small scan
    field = convex_adam_pt(*(scan / scan.std() for scan in scans), grid_sp=spacing, dtype=torch.float32)
    warped = sitk.GetImageFromArray(map_coordinates(drawn, np.indices(drawn.shape) + np.moveaxis(field, 3, 0), order=0))
    warped.CopyInformation(target)
    sitk.WriteImage(warped, out)


TOOLS = {tool.__name__.replace("_", "-"): tool for tool in (sesamoid, ants, ants_fusion, convexadam, elastix, greedy)}
MODULES = {"sesamoid": "sesamoid.registration", "greedy": "picsl_greedy", "elastix": "itk", "convexadam": "torch"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("out", type=Path)
    for name in ("--fixed", "--moving", "--labels"):
        parser.add_argument(name, nargs="+")
    options = parser.parse_args()
    __import__(MODULES.get(options.tool, "ants"))
    seconds = []
    for n, fixed in enumerate(options.fixed):
        start, which = time.perf_counter(), slice(None) if options.tool == "ants-fusion" else n
        TOOLS[options.tool](fixed, options.moving[which], options.labels[which], str(options.out / f"{n}.nii.gz"))
        seconds.append(time.perf_counter() - start)
    print(sorted(seconds)[(len(seconds) - 1) // 2])  # the median: the first also loads libraries


if __name__ == "__main__":
    main()
