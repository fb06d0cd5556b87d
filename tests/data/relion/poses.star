# version 30001

data_optics

loop_
_rlnOpticsGroupName #1
_rlnOpticsGroup #2
_rlnVoltage #3
_rlnSphericalAberration #4
_rlnAmplitudeContrast #5
_rlnImagePixelSize #6
_rlnImageSize #7
_rlnImageDimensionality #8
opticsGroup1 1 300 2.7 0.1 4.0 48 2
opticsGroup2 2 100 8.0 0.2 4.0 48 2

# version 30001

data_particles

loop_
_rlnImageName #1
_rlnOpticsGroup #2
_rlnAngleRot #3
_rlnAngleTilt #4
_rlnAnglePsi #5
_rlnOriginXAngst #6
_rlnOriginYAngst #7
_rlnDefocusU #8
_rlnDefocusV #9
_rlnDefocusAngle #10
_rlnPhaseShift #11
_rlnCtfBfactor #12
_rlnCtfScalefactor #13
1@ctf.mrcs 1 25 70 -130 0 0 15000 15000 0 0 0 1
2@ctf.mrcs 1 -100 140 40 9.3 -5.1 22000 14000 35 0 0 1
3@ctf.mrcs 2 160 20 95 -6.2 0 6000 9000 110 60 0 1
4@ctf.mrcs 2 -40 100 -15 2.5 11.7 12000 11000 -20 0 200 0.8
