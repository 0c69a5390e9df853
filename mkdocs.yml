site_name: fastreg
use_directory_urls: false # so that the site opens from disk

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions: [pymdownx.superfences]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  anchors: warn

nav:
  - index.md
  - running.md
  - migration.md
  - Methods: [least-squares.md, ridge.md, lasso.md, subset.md, polynomials.md, logistic.md, erm.md]
  - Choosing a model: [tuning.md, criteria.md, assessment.md]
  - Data: [tables.md, large-data.md, command.md]
  - Simulating: [simulation.md, scenarios.md, theory.md]
  - benchmarks.md
  - reference.md
