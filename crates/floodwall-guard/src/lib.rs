//! All of floodwall's layers from one policy file, with live reload.
