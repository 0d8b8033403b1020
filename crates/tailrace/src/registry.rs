//! The operators that a binary knows.

use tailrace_core::Operator;

/// The operators that a pipeline can name by `type`.
#[derive(Clone)]
#[must_use]
pub struct Registry(tailrace_core::Registry);

impl Registry {
    /// The built-in sources, formats, processors and sinks, less those whose Cargo feature is off.
    pub fn standard() -> Self {
        let registry = tailrace_formats::register(tailrace_core::Registry::default());
        #[cfg(feature = "sql")]
        let registry = tailrace_sql::register(registry);
        #[cfg(not(feature = "sql"))]
        let registry = registry.without(tailrace_core::Kind::Processor, "sql", "sql");
        #[cfg(feature = "onnx")]
        let registry = tailrace_onnx::register(registry);
        #[cfg(not(feature = "onnx"))]
        let registry = registry.without(tailrace_core::Kind::Function, "onnx", "onnx");
        #[cfg(feature = "python")]
        let registry = tailrace_python::register(registry);
        #[cfg(not(feature = "python"))]
        let registry = registry.without(tailrace_core::Kind::Function, "python", "python");
        Self(tailrace_connectors::register(tailrace_changes::register(registry)))
    }

    /// Adds an operator, in place of any other of its kind and type.
    pub fn with<O: Operator>(self) -> Self {
        Self(self.0.with::<O>())
    }
}

impl From<Registry> for tailrace_core::Registry {
    fn from(registry: Registry) -> Self {
        registry.0
    }
}
