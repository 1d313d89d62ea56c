// GCC's own handler names the exception that ended the program, which links a demangler of 40 KB into the
// runtime. No exception leaves the C API, and an application's own exceptions use its own copy of this.
#include <cstdlib>
#include <exception>

#ifdef __GLIBCXX__
void __gnu_cxx::__verbose_terminate_handler() { std::abort(); }
#endif
