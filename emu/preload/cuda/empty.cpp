// For the libraries that only give a stand-in its unversioned name, by depending on it.
