# The broker has threads, which glibc before 2.34 keeps in a library of their own.
LIBS        += -pthread
STATIC_LIBS += -pthread
