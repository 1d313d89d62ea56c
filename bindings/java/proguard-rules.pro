# The native code finds these by name.
-keep class kiln.runtime.** { *; }
