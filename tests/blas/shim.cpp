// Preloaded into a BLAS tester, this hands each call of ?GEMM, ?SYRK or ?HERK to the test at the
// other end of a socket.
#include <complex>
#include <cstdio>
#include <cstdlib>

template <class T>
void relay(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,
           const T* alpha, const T* a, const int* lda, const T* b, const int* ldb, const T* beta,
           T* c, const int* ldc, char uplo = ' ') {
  static const int socket = atoi(getenv("SHIM_SOCKET"));
  static FILE *requests = fdopen(socket, "w"), *replies = fdopen(socket, "r");
  const int header[] = {*trans_a, *trans_b, *m, *n, *k, *lda, *ldb, *ldc, uplo};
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

// It is a product of A with its own transpose, which is of the kind `other`.
#define RANK_K(name, T, Scalar, other)                                                            \
  extern "C" void name(const char* uplo, const char* trans, const int* n, const int* k,           \
                       const Scalar* alpha, const T* a, const int* lda, const Scalar* beta, T* c, \
                       const int* ldc) {                                                          \
    const T scalars[] = {*alpha, *beta};                                                          \
    const bool is_first = *trans != 'N';                                                          \
    relay(is_first ? other : "N", is_first ? "N" : other, n, n, k, scalars, a, lda, a, lda,       \
          scalars + 1, c, ldc, *uplo);                                                            \
  }

RANK_K(ssyrk_, float, float, "T")
RANK_K(dsyrk_, double, double, "T")
RANK_K(csyrk_, std::complex<float>, std::complex<float>, "T")
RANK_K(zsyrk_, std::complex<double>, std::complex<double>, "T")
RANK_K(cherk_, std::complex<float>, float, "C")
RANK_K(zherk_, std::complex<double>, double, "C")
GEMM(sgemm_, float)
GEMM(dgemm_, double)
GEMM(cgemm_, std::complex<float>)
GEMM(zgemm_, std::complex<double>)
