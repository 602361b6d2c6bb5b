site_name: jaxra
site_description: Redundancy analysis, PLS and the continuum between them, in time and at each frequency
site_dir: build/site
use_directory_urls: false # So that the site can be read from the disk.
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false # The site loads nothing from elsewhere.
  features: [content.code.copy, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors keep letters such as α, and the pages are read there too.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 100
            show_bases: false
            show_source: false

nav:
  - index.md
  - Tutorials:
      - Ecology: ecology.md
      - A calibration: gasoline.md
      - Climate: climate.md
      - Signals: signals.md
      - Models from data: models.md
      - A differentiable layer: layer.md
  - Guides:
      - Labelled data: analyze.md
      - Series, groups and ensembles: samples.md
      - Ordination: ordination.md
      - Calibration: calibration.md
      - Climate fields: fields.md
      - Moments: moments.md
      - Methods: methods.md
      - Cross-validation: validation.md
      - Significance: significance.md
      - Bootstrap: bootstrap.md
      - Spectra: spectra.md
      - Fitted models: fitting.md
      - Sparse and rotated PCA: sparse.md
      - Neural RDA: neural.md
      - Generalised least squares: gls.md
      - Plots: plots.md
      - Batches and derivatives: batching.md
      - Large data and many devices: scale.md
  - Reference:
      - Glossary: glossary.md
      - From other libraries: peers.md
      - API:
          - jaxra: reference/jaxra.md
          - jaxra.plot: reference/plot.md
          - jaxra.bases: reference/bases.md
          - jaxra.sklearn: reference/sklearn.md
      - Accuracy: numerics.md
      - Speed: speed.md
      - The thesis: thesis.md
      - Beyond the thesis: beyond.md
      - Architecture: architecture.md
