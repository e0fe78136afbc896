// Preloaded into a BLAS tester, this hands each ?GEMM call to the test at the other end of a
// socket.
#include <complex>
#include <cstdio>
#include <cstdlib>

template <class T>
void relay(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,
           const T* alpha, const T* a, const int* lda, const T* b, const int* ldb, const T* beta,
           T* c, const int* ldc) {
  static const int socket = atoi(getenv("SHIM_SOCKET"));
  static FILE *requests = fdopen(socket, "w"), *replies = fdopen(socket, "r");
  const int header[] = {*trans_a, *trans_b, *m, *n, *k, *lda, *ldb, *ldc};
  const size_t c_size = *ldc * *n;
  fwrite(header, sizeof header, 1, requests);
  fwrite(alpha, sizeof(T), 1, requests);
  fwrite(beta, sizeof(T), 1, requests);
  fwrite(a, sizeof(T), *lda * (*trans_a == 'N' ? *k : *m), requests);
  fwrite(b, sizeof(T), *ldb * (*trans_b == 'N' ? *n : *k), requests);
  fwrite(c, sizeof(T), c_size, requests);
  fflush(requests);
  if (fread(c, sizeof(T), c_size, replies) != c_size) abort();
}

#define GEMM(name, T)                                                                        \
  extern "C" void name(const char* trans_a, const char* trans_b, const int* m, const int* n, \
                       const int* k, const T* alpha, const T* a, const int* lda, const T* b, \
                       const int* ldb, const T* beta, T* c, const int* ldc) {                \
    relay(trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                   \
  }

GEMM(sgemm_, float)
GEMM(dgemm_, double)
GEMM(cgemm_, std::complex<float>)
GEMM(zgemm_, std::complex<double>)
