// A plugin for GCC, which gives it `#pragma warpvet instantiate`.
//
// GCC saves a precompiled header before it instantiates the templates that the header uses, so every file that includes
// it does that again, for half of its time. Clang instantiates them first, and the standard allows either.
// These two are declared here, since GCC's headers for plugins are seldom installed.
void instantiate_pending_templates(int retries);
void c_register_pragma(const char* space, const char* name, void (*handler)(struct cpp_reader*));

int plugin_is_GPL_compatible;

extern "C" int plugin_init() {
  c_register_pragma("warpvet", "instantiate", [](cpp_reader*) { instantiate_pending_templates(0); });
  return 0;
}
