//! Several instances of one pipeline.
