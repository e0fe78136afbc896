"""The mainloop for Hopper: TMA fills a ring of stages, and warpgroups multiply them by wgmma."""
