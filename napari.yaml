name: napari-unmurk
display_name: Unmurk
categories: ["Image Processing", "IO"]
contributions: {}
