//! `use: NAME`: a component's options, with the user's own on top.

use tailrace_core::PlanError;

use super::PipelineFile;
use super::mistake::Mistake;
use super::tree::{Content, Entries, Tree};

impl PipelineFile {
    /// Replaces each `use` by its component's options, and takes `components` out.
    pub(super) fn use_components(&mut self, root: &mut Entries) -> Result<(), Mistake> {
        let components = match root.shift_remove("components").map(|entry| entry.value) {
            None | Some(Tree { content: Content::Nothing, .. }) => Entries::new(),
            Some(Tree { content: Content::Map(components), .. }) => components,
            Some(other) => return Err(Mistake::new(&other.place, "`components` is a map from names to options")),
        };
        for (name, section) in root {
            let Some(entries) = section.value.entries_mut() else { continue };
            match name.as_str() {
                "dead_letters" => self.use_component(entries, &components)?,
                "sources" | "tables" | "functions" | "processors" | "sinks" => entries
                    .values_mut()
                    .filter_map(|operator| operator.value.entries_mut())
                    .try_for_each(|options| self.use_component(options, &components))?,
                _ => {}
            }
        }
        Ok(())
    }

    fn use_component(&mut self, options: &mut Entries, components: &Entries) -> Result<(), Mistake> {
        let mut used: Vec<String> = Vec::new();
        // A component may itself use one, whose name then comes in with its options.
        while let Some(mut named) = options.shift_remove("use").map(|entry| entry.value) {
            self.fill(&mut named)?;
            let place = &named.place;
            let name = named.text().ok_or_else(|| Mistake::new(place, "`use` takes the name of one component"))?;
            let Some(component) = components.get(name) else {
                let error = PlanError::new(format_args!("there is no component `{name}`"));
                return Err(Mistake::of(error.suggest(name, components.keys()), Some(place)));
            };
            let Content::Map(defaults) = &component.value.content else {
                return Err(Mistake::new(
                    &component.key,
                    format_args!("the component `{name}` needs a map of options"),
                ));
            };
            if used.iter().any(|used| used == name) {
                let cycle = used.join(" → ");
                return Err(Mistake::new(
                    place,
                    format_args!("components use each other in a cycle: {cycle} → {name}"),
                ));
            }
            used.push(name.to_owned());
            for (key, entry) in defaults {
                options.entry(key.clone()).or_insert_with(|| entry.clone());
            }
        }
        Ok(())
    }
}
