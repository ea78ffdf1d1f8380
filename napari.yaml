name: napari-unmurk
display_name: Unmurk
categories: ["Image Processing", "IO"]
contributions:
  commands:
    - id: napari-unmurk.read_video
      title: Open a video lazily
      python_name: unmurk.plugin.reader:get_reader
    - id: napari-unmurk.write_video
      title: Save an image layer as a video
      python_name: unmurk.plugin.writer:write_video
    - id: napari-unmurk.dehaze
      title: Dehaze
      python_name: unmurk.plugin.widgets.dehaze:DehazeWidget
    - id: napari-unmurk.restore
      title: Restore
      python_name: unmurk.plugin.widgets.restore:RestoreWidget
    - id: napari-unmurk.export
      title: Export video
      python_name: unmurk.plugin.widgets.export:ExportWidget
    - id: napari-unmurk.live
      title: Live
      python_name: unmurk.plugin.widgets.live:LiveWidget
    - id: napari-unmurk.haze
      title: Open the hazy sample
      python_name: unmurk.plugin.samples:haze
    - id: napari-unmurk.rain
      title: Open the rainy sample
      python_name: unmurk.plugin.samples:rain
    - id: napari-unmurk.low_light
      title: Open the dark sample
      python_name: unmurk.plugin.samples:low_light
    - id: napari-unmurk.hazy_video
      title: Open the hazy video
      python_name: unmurk.plugin.samples:hazy_video

  readers:
    - command: napari-unmurk.read_video
      accepts_directories: false
      filename_patterns:
        ["*.mp4", "*.m4v", "*.mov", "*.mkv", "*.webm", "*.avi", "*.3gp", "*.flv", "*.wmv",
         "*.asf", "*.ts", "*.mts", "*.m2ts", "*.mpg", "*.mpeg", "*.vob", "*.mxf", "*.dv",
         "*.ogv", "*.gif", "*.ivf", "*.y4m", "*.h264", "*.264", "*.h265", "*.265", "*.hevc"]

  writers:
    - command: napari-unmurk.write_video
      display_name: video
      layer_types: [image]
      filename_extensions: [.mp4, .mov, .mkv, .webm, .avi, .m4v]

  widgets:
    - command: napari-unmurk.dehaze
      display_name: Dehaze
    - command: napari-unmurk.restore
      display_name: Restore
    - command: napari-unmurk.export
      display_name: Export video
    - command: napari-unmurk.live
      display_name: Live

  submenus:
    - id: unmurk
      label: Unmurk
  menus:
    napari/layers/filter:
      - submenu: unmurk
    unmurk:
      - command: napari-unmurk.dehaze
      - command: napari-unmurk.restore
      - command: napari-unmurk.export
      - command: napari-unmurk.live

  sample_data:
    - key: haze
      display_name: Haze
      command: napari-unmurk.haze
    - key: rain
      display_name: Rain
      command: napari-unmurk.rain
    - key: low-light
      display_name: Low light
      command: napari-unmurk.low_light
    - key: hazy-video
      display_name: Hazy video
      command: napari-unmurk.hazy_video

  configurations:
    viewing:
      title: Viewing
      properties:
        cache_megabytes:
          title: Cache size (MB)
          description: The memory kept for pictures already seen, shared by all layers.
          type: integer
          default: 256
          minimum: 0
          maximum: 65536
