# Findings that `archgen --accept` lets pass. Say why in each `reason`.
# An entry covers a finding if every one of its keys agrees; `*` matches any text in a name.
version: 1
accept:
  - files: [liblinalg.so]
    units: [probe]
    code: cuda-too-new
    outcome: fails
    gpus: [H100]
    reason: ""
  - files: [liblinalg.so]
    units: [probe]
    code: no-image
    outcome: fails
    gpus: [Tesla T4]
    reason: ""
  - files: [libmain.so]
    units: [probe]
    code: cuda-too-new
    outcome: fails
    gpus: [H100]
    reason: ""
