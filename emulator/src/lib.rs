//! A strict, timed emulator of the VideoCore IV QPUs.
