cc = meson.get_compiler('c')

# One source, built once for each instruction set.
builds = {'_baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
  avx2 = ['-mavx2', '-mfma']
  # The sweeps gain from AVX-512's 32 registers. Eight lanes add little, so vectors keep to four.
  avx512 = avx2 + ['-mavx512vl', '-mavx512dq', '-mavx512bw', '-mprefer-vector-width=256']
  builds += {'_avx2': avx2, '_avx512': avx512}
endif

checked = get_option('boundscheck') ? 'True' : 'False'
directives = [
  '-Xboundscheck=' + checked, '-Xinitializedcheck=' + checked,
  '-Xwraparound=False', '-Xcdivision=True', '-Xautotestdict=False', '-Xauto_pickle=False',
]
c_args = cc.get_supported_arguments(
  '-fno-math-errno', '-fno-trapping-math', '-Wno-psabi', '-Wno-maybe-uninitialized',
)

foreach name, isa_args : builds
  py.extension_module(
    name,
    'core.pyx',
    cython_args: ['--module-name', 'batten._kernels.' + name] + directives,
    c_args: c_args + isa_args,
    install: true,
    subdir: 'batten/_kernels',
  )
endforeach

py.install_sources('__init__.py', 'blas.py', 'threads.py', '_baseline.pyi', subdir: 'batten/_kernels')
