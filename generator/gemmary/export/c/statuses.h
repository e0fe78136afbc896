// What a call returns, and the words that go with it.
#include <stdarg.h>
#include <stdio.h>

enum {
  kSuccess = 0,
  kInvalidProblem = 1,
  kInvalidLayout = 3,
  kMisalignedOperand = 4,
  kNotSupported = 5,
  kWorkspaceTooSmall = 6,
  kArchMismatch = 7,
  kDeviceError = 8
};

// C99 has no word for this, but GCC and Clang both do.
static __thread char last_message[256];

static int refuse(int status, const char* format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(last_message, sizeof last_message, format, values);
  va_end(values);
  return status;
}

// Of a result of the driver's.
static int status_of(int error) {
  if (!error) return kSuccess;
  return refuse(kDeviceError, "The CUDA driver reported error %d: %s.", error,
                driver_message(error));
}
