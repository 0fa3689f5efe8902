#include "functions.h"

#include "errors.h"
#include "thread.h"

static bool fill(PyObject *module)
{
    PyMethodDef *tables[] = {store_functions,    append_functions,   read_functions,
                             decision_functions, register_functions, runner_functions,
                             sql_functions};
    for (size_t i = 0; i < sizeof tables / sizeof(PyMethodDef *); i++) {
        if (PyModule_AddFunctions(module, tables[i]) != 0) {
            return false;
        }
    }
    return errors_init() && call_init_module() && handle_init(module) && thread_init(module) &&
           PyModule_AddStringConstant(module, "VERSION", tally_version()) == 0 &&
           PyModule_AddIntConstant(module, "DEFAULT_TIMEOUT_MS", TALLY_DEFAULT_TIMEOUT_MS) == 0 &&
           PyModule_AddIntConstant(module, "MAX_JSON_DEPTH", TALLY_MAX_JSON_DEPTH) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tally._native",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL && !fill(module)) {
        Py_CLEAR(module);
    }
    return module;
}
