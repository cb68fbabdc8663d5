"""Runs pmcxcl's 60-voxel cube with a pencil beam: photons.py PHOTONS REFLECT. Prints the absorbed share last."""

import sys

import numpy as np
import pmcxcl

if __name__ == "__main__":
    stat = pmcxcl.run(
        nphoton=int(sys.argv[1]),
        isreflect=int(sys.argv[2]),
        vol=np.ones([60, 60, 60], dtype="uint8"),
        tstart=0,
        tend=5e-9,
        tstep=5e-9,
        srcpos=[30, 30, 0],
        srcdir=[0, 0, 1],
        prop=np.array([[0, 0, 1, 1], [0.005, 1, 0.01, 1.37]]),
    )["stat"]
    print(f"\nabsorbed share: {stat['energyabs'] / stat['energytot']}")
