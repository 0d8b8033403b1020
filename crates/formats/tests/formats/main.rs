//! The formats, driven through the public traits.
