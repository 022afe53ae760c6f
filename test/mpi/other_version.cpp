// Preloaded, this makes the running Open MPI claim another version.
extern "C" [[gnu::visibility("default")]] const char opal_version_string[] = "3.1.6";
