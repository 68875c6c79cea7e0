# Findings that `archgen --accept` lets pass. Say why in each `reason`.
# An entry covers a finding if every one of its keys agrees; `*` matches any text in a name.
version: 1
accept:
  - package: frame
    code: cuda-too-new
    outcome: fails
    gpus: [H100]
    reason: ""
  - package: frame
    files: [liblinalg.so]
    code: no-image
    outcome: fails
    extent: part
    gpus: [Tesla T4]
    reason: ""
