format: jb-book
root: book/introduction
parts:
  - caption: The method
    chapters:
      - file: notebooks/method
      - file: notebooks/masks
  - caption: The paper's experiments
    chapters:
      - file: notebooks/optimized_masks
      - file: notebooks/random_masks
      - file: notebooks/mixing
      - file: notebooks/sampling_or_optimizing
      - file: notebooks/temperature
      - file: notebooks/cost
  - caption: The verdict
    chapters:
      - file: notebooks/scorecard
      - file: book/readings
  - caption: Past the paper
    chapters:
      - file: notebooks/frontier
      - file: notebooks/posterior
      - file: notebooks/uncertainty
      - file: notebooks/regression
      - file: notebooks/your_data
  - caption: Quickstart
    chapters:
      - file: book/manual/quickstart
  - caption: How to
    chapters:
      - file: book/manual/library
      - file: book/manual/own_idea
      - file: book/manual/fitting
      - file: book/manual/deploying
      - file: book/manual/running
      - file: book/manual/cifar
      - file: book/manual/notebooks
      - file: book/manual/developing
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/manual/api
      - file: book/manual/data
      - file: book/manual/formats
      - file: book/bibliography
