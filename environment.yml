# From the repository's root: conda env create --file environment.yml
name: geoaft
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
