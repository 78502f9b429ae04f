name: sci-jax
display_name: sci-jax
contributions:
  commands:
    - id: sci-jax.read
      title: Open a capture or a result
      python_name: sci_jax.viewer.layers:reader_for
    - id: sci-jax.panel
      title: Reconstruct
      python_name: sci_jax.viewer.panel:Panel
  readers:
    - command: sci-jax.read
      accepts_directories: true
      filename_patterns:
        ["*.npz", "*.mat", "*.h5", "*.hdf5", "*.zarr", "*.tif", "*.tiff", "*.fits", "*.fit", "*.spe", "*.sif"]
  widgets:
    - command: sci-jax.panel
      display_name: Reconstruct
