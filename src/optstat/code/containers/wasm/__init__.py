"""Read WebAssembly objects, modules and components."""
